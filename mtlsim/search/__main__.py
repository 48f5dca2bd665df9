from mtlsim.cli import guarded
from mtlsim.cli.search import main

raise SystemExit(guarded(main))
