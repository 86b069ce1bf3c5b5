"""What a person sets for one chat, apart from what happens in it."""

import secrets

from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Refusal, TooLarge
from mayirun.settings import MAX_INSTRUCTIONS

MAX_NAME = 200  # of a chat or a model
MAX_TEMPERATURE = 2
MIN_WINDOW, MAX_WINDOW = 512, 10_000_000


def checked(text: str, what: str, limit: int, fix: str) -> str:
    text = text.replace("\r\n", "\n").encode(errors="replace").decode()
    if len(text) > limit:
        raise TooLarge(f"The {what} has {len(text):,} characters and the limit is {limit:,}; {fix}.")
    return text


def checked_instructions(text: str) -> str:
    return checked(text, "text of the instructions", MAX_INSTRUCTIONS, "shorten it").strip()


def rename(chat: OpenChat, title: str) -> None:
    title = " ".join(checked(title, "name", MAX_NAME, "shorten it").split())
    if not title:
        raise Refusal("Type a name for the chat.")
    with chat.change():
        chat.repo.info()
        chat.repo.update(title=title)
        chat.update_sidebar()


def pin(chat: OpenChat, on: bool) -> None:
    with chat.change():
        chat.repo.info()
        chat.repo.update(pinned=on)
        chat.update_sidebar()


def configure(chat: OpenChat, instructions: str, temperature: str, window: str) -> None:
    """As typed; an empty field leaves the choice to mayirun."""
    values = {
        "instructions": checked_instructions(instructions),
        "temperature": number(temperature, "The temperature", 0, MAX_TEMPERATURE),
        "window_choice": int(number(window, "The window size", MIN_WINDOW, MAX_WINDOW) or 0),
    }
    with chat.change():
        chat.repo.create()
        chat.repo.update(**values)
        chat.update_sidebar()


def number(text: str, what: str, least: int, most: int) -> float | None:
    if not text.strip():
        return None
    try:
        if least <= (value := float(text)) <= most:
            return value
    except ValueError:
        pass
    raise Refusal(f"{what} must be a number from {least:,} to {most:,}, or empty.")


def share(chat: OpenChat, on: bool) -> None:
    """Switching it off and on again gives a new link."""
    with chat.change():
        link = chat.repo.info().shared
        chat.repo.update(shared=(link or secrets.token_urlsafe(24)) if on else "")


def set_thinking(chat: OpenChat, on: bool) -> None:
    with chat.change():
        chat.repo.create()
        chat.repo.update(thinking=on)
        chat.update_sidebar()


def revoke_standing_approval(chat: OpenChat) -> None:
    with chat.change():
        chat.repo.info()
        chat.repo.update(standing_approval=False)
