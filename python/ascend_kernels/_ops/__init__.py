"""Each op's argument checks, cached plan and launch. Autograd and registration are in _torch."""
