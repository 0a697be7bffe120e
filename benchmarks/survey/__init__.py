"""The core checks on every optimizer of some public libraries: python -m benchmarks.survey"""
