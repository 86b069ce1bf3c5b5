"""The app's data folder and SQLite database. No other package holds the app's SQL."""
