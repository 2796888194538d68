"""The rules that say what a secret is. `sol_kernel.masking` applies them."""
