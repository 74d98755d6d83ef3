"""The executor's entry: `run COMMAND...` or `act` in `main`, `prepare` before it, `courier` beside it."""

import os
import sys


def main() -> int:
    if not __package__:
        sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
    from framework_ctl.api.executor_layout import EXECUTOR_FAILED
    from framework_ctl.executor.orders import Failure, announce, read_orders

    orders = read_orders()
    try:
        if sys.argv[1] == "run":
            from framework_ctl.executor.step import run_step

            return run_step(orders, sys.argv[2:])
        if sys.argv[1] == "act":
            if sys.flags.no_site:
                import site

                site.main()
            from framework_ctl.executor.actions.run import run_action

            return run_action(orders)
        if sys.argv[1] == "prepare":
            from framework_ctl.executor.prepare import prepare

            prepare(orders)
        else:
            from framework_ctl.executor.courier import serve

            serve(orders)
        return 0
    except (Failure, OSError) as error:
        announce(orders, str(error))
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        announce(orders, f"internal error: {error!r}")
    return EXECUTOR_FAILED


if __name__ == "__main__":
    # Nothing is buffered, and no thread is worth waiting for.
    os._exit(main())
