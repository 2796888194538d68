"""The public objects, and the one table of commands. They check arguments, and call the lifecycle."""
