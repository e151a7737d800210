"""Run joblib's work on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from causal_rl.errors import InvalidInput

CONNECT_SECONDS = 10


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the block's ``joblib.Parallel`` calls to the Dask scheduler at ``address``. None changes nothing."""
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise InvalidInput('A scheduler needs Dask. Install it with: pip install "dask[distributed]"') from None
    if not address.strip():
        raise InvalidInput("The scheduler's address is empty. Give the one that `dask scheduler` prints.")
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InvalidInput(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise InvalidInput(f"The scheduler at {address} has no workers. Start one with `dask worker`.") from None
        with joblib.parallel_config(backend="dask", n_jobs=-1):
            yield
