"""Tasks of the same kinds, on tables of their own. Change nothing because of how a model does on these."""

import math
from datetime import date, timedelta
from statistics import mean, median

from benchmarks.answers.scoring import First, Task
from benchmarks.answers.sheets import GIFTS, TICKETS, TRIPS

WEIGHTS = [68.2, 70.1, 69.4, 71.8, 67.9, 70.6, 72.3]

# fmt: off
TASKS = [
    Task("arithmetic", "Can you work out 90817 divided by 263?", 90817 / 263),
    Task("arithmetic", "What's 14 factorial?", math.factorial(14)),
    Task("arithmetic", "natural log of 7350", math.log(7350)),
    Task("arithmetic", "What is the greatest common divisor of 12852 and 30294?", math.gcd(12852, 30294)),
    Task("dates", "I was born on 23 August 1994. What weekday was that?", f"{date(1994, 8, 23):%A}"),
    Task("dates", "How many days from January 17, 2022 to June 5, 2026?",
         (date(2026, 6, 5) - date(2022, 1, 17)).days),
    Task("dates", "Which date falls 11 weeks after 8 December 2025?", date(2025, 12, 8) + timedelta(weeks=11)),
    Task("text", "How many characters long is 'pneumonoultramicroscopic'?", len("pneumonoultramicroscopic")),
    Task("text", "Count the e's in \"seventeen elderly beekeepers\".", "seventeen elderly beekeepers".count("e")),
    Task("statistics", f"Find the mean of these weights: {', '.join(map(str, WEIGHTS))}", mean(WEIGHTS)),
    Task("statistics", "What's the median of 412, 98, 305, 77, 651, 240?", median([412, 98, 305, 77, 651, 240])),
    Task("column", "How many hours did all these tickets take together?", sum(TICKETS.values("hours")), TICKETS),
    Task("column", "What was the biggest single donation?", max(GIFTS.values("amount")), GIFTS),
    Task("no code", "What's the largest planet in the solar system?", "Jupiter"),
    Task("no code", "In one sentence, what do bees make from nectar?", "honey"),
    Task("no code", "Who was the first person to walk on the Moon in 1969?", "Armstrong"),

    Task("messy file", "What did fuel cost us overall?", sum(TRIPS.values("fuel")), TRIPS),
    Task("messy file", "How far did the vans go in total?",
         sum(TRIPS.values("distance", lambda r: r.vehicle == "Van")), TRIPS),
    Task("messy file", "How many donations were made in cash?",
         len(GIFTS.values("amount", lambda r: r.method == "cash")), GIFTS),
    Task("grouping", "Who drove the most kilometres?", First(TRIPS.ranked("driver", "distance")), TRIPS),
    Task("grouping", "Which campaign raised the least?", First(GIFTS.ranked("campaign", "amount")[::-1]), GIFTS),
    Task("grouping", "Who closes tickets fastest on average?",
         First(TICKETS.ranked("agent", "hours", mean)[::-1]), TICKETS),
    Task("date filter", "How much did we spend on fuel in April?",
         sum(TRIPS.values("fuel", lambda r: r.day.month == 4)), TRIPS),
    Task("date filter", "How much was donated in 2024?",
         sum(GIFTS.values("amount", lambda r: r.day.year == 2024)), GIFTS),
    Task("date filter", "How many tickets have been opened since the start of November 2024?",
         len(TICKETS.values("day", lambda r: r.day >= date(2024, 11, 1))), TICKETS),
    Task("date filter", "In which month did we drive the furthest?", First(TRIPS.ranked("month", "distance")), TRIPS),
    Task("word problem", "Dinner for 7 came to $263.40. We add an 18% tip and split it evenly. "
         "How much does each of us pay?", 263.4 * 1.18 / 7),
    Task("word problem", "A car bought for 27,900 loses 14% of its value every year. What is it worth after "
         "6 years?", 27_900 * 0.86**6),
    Task("word problem", "I earn 23.50 an hour, and time and a half beyond 40 hours. What do I get for a "
         "47-hour week?", 23.5 * (40 + 7 * 1.5)),
    Task("follow-up", "What about the urgent ones only?",
         mean(TICKETS.values("hours", lambda r: r.priority == "Urgent")), TICKETS,
         earlier="How long does a ticket take to close, on average?"),
    Task("follow-up", "How much of that came by card?",
         sum(GIFTS.values("amount", lambda r: (r.campaign, r.method) == ("Library", "card"))), GIFTS,
         earlier="How much did the library campaign raise?"),
    Task("follow-up", "How many of them are above that?", sum(weight > mean(WEIGHTS) for weight in WEIGHTS),
         earlier=f"Find the mean of these weights: {', '.join(map(str, WEIGHTS))}"),
]
