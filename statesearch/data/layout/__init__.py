"""Where the table lies in a grid that people edit: its header, and the rows around it."""

# Names that mark a header, and in this order of precedence the target.
USUAL_TARGETS = ("class", "target", "label", "y")
