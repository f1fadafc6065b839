import pytest


@pytest.fixture(autouse=True)
def _isolated(isolated):
    pass


@pytest.fixture(params=["grpc", "mpi"])
def transport(request):
    return request.param
