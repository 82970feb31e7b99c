"""Where the table lies in a grid that people edit: its header, and the rows around it."""
