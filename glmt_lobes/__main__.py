from glmt_lobes.cli import main

raise SystemExit(main())
