"""A Dask cluster that listens only on this machine."""


def local_cluster():
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=1, threads_per_worker=1, **loopback)
