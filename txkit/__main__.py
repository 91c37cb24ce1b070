from txkit.cli import main

raise SystemExit(main())
