"""What a search leaves: its result, record, graph and stored form."""
