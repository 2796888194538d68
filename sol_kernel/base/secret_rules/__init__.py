"""The rules that say what a secret is. `sol_kernel.base.masking` applies them."""
