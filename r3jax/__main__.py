from r3jax.cli import main

raise SystemExit(main())
