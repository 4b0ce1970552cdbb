import sys

from mdsan_ros.cli.main import main

sys.exit(main())
