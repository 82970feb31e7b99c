"""Tables: reading them, typing their columns, and the example sets."""
