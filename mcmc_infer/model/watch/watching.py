"""One watched call of a user's function."""

from functools import partial

import numpy as np

from mcmc_infer.model.functions import UserFunction, double_precision, own_copy
from mcmc_infer.model.space import Values
from mcmc_infer.model.watch.booleans import BooleanWatcher
from mcmc_infer.model.watch.columns import Columns
from mcmc_infer.model.watch.logs import Logs
from mcmc_infer.model.watch.operation import Operation
from mcmc_infer.model.watch.skipped import Skipped


class Watch:
    """What a function did at a batch of one point. `slip` names a fault that holds at any point, if there is one."""

    def __init__(self, function: UserFunction, values: Values) -> None:
        self._columns, self.skipped, self.logs = Columns(), Skipped(), Logs()
        self.slip, self.returned = "", False
        arguments = [own_copy(values[name] if function.vectorized else values[name][0]) for name in function.names]
        watcher = BooleanWatcher(self._see)
        try:
            with (
                np.errstate(all="ignore", under="call", call=self.logs.note_underflow),
                double_precision(),
                function.solver_watch.over(partial(watcher.run, function.call)) as call,
            ):
                result = call(*arguments)
        except Exception:  # plain calls judge the user's exceptions, and this one may be of our own making
            return
        self.returned = True
        self.slip = self.skipped.misaligned or watcher.slip or (self._columns.slip(result) if watcher.complete else "")

    def _see(self, operation: Operation) -> None:
        for observer in (self._columns, self.skipped, self.logs):
            observer.see(operation)
