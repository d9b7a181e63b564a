from kgen.runtime.internals import keep_wrappers_in_memory

__all__ = ["keep_wrappers_in_memory"]
