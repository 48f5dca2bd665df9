"""Find where a learner does worst, within the ranges of the key `search`. For example: mtlsim search -cn harm.yaml"""

import textwrap

from mtlsim.cli import Arguments, config_parser


def main(arguments: Arguments = None) -> int:
    options = config_parser("search", __doc__, arguments).parse_intermixed_args(arguments)

    # Each step imports what it needs, so that help and bad input do not wait for the solvers.
    from mtlsim.config.compose import Request
    from mtlsim.config.files import shown
    from mtlsim.config.overrides import parse_overrides
    from mtlsim.config.study_file import StudyFile

    study = StudyFile(options.config_dir, options.config_name, options.config_path)
    request = Request(parse_overrides(options.overrides)[0], study=study)

    from mtlsim.search.api import search

    result = search(request, progress=True)
    for sentence in str(result).splitlines():
        print(textwrap.fill(sentence, 100, subsequent_indent="  ", break_on_hyphens=False))
    assert result.folder is not None
    print(f"\nResults are in {shown(result.folder)}, where worst.yaml is an ordinary study of that point.")
    return 0
