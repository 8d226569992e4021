"""`python -m converter`"""

import gc

if __name__ == "__main__":
    # Importing makes no garbage.
    gc.disable()
    from converter.cli.main import main

    gc.enable()
    main()
