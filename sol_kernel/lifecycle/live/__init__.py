"""Work on the kernel's own code: placing it in a tree, and running it on the user's values."""
