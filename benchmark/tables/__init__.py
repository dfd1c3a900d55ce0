"""Read the tables that users bring."""
