import sys

from framework_ctl.cli.main import main

sys.exit(main())
