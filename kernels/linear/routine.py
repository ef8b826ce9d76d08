"""The decorator for the linear kernels' longer functions."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.compiler import Compiler

from swarmfs.kernels.jit import _HelperLibrary


class _RoutineLibrary(_HelperLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.add("noinline")
                function.attributes.add("optsize")
        super().add_ir_module(module)


class _RoutineCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _RoutineLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


def routine(function: Callable[..., Any]) -> Any:
    """Like `jit.helper`, but LLVM neither copies the function into its callers nor unrolls its loops.

    The loops are vector code already, so they run as fast, and the kernels compile in half the time.
    """
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "no_rewrites": True}
    compiled: Any = numba.njit(
        function, error_model="numpy", forceinline=False, pipeline_class=_RoutineCompiler, **options
    )
    # numba would compile the function again for each constant that a caller passes.
    find_template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: find_template(tuple(map(numba.types.unliteral, args)), kws)
    return compiled
