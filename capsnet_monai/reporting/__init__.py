"""Tables, pictures and the report that a run leaves."""
