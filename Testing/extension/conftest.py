from slicer_bench.fixtures import bench, views  # noqa: F401
