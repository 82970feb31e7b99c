"""The built-in strategies. They use the public names of statesearch alone, as any plugin does."""
