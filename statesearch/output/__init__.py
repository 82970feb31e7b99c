"""What leaves the program: text for people, JSON, CSV, files and the line of a long wait."""
