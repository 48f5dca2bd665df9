"""A user's own table as the source of a study: reading it, encoding it, and splitting its rows."""
