"""Subclasses of numba's private code library, which decide where and how a function becomes machine code.

numba optimizes and assembles a function once for itself and again in each of its direct and indirect callers, for the
exact CPU model. Here the code of a function is either shared by its callers or part of them, and targets a CPU level.
"""

import functools
from collections.abc import Iterator

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.llvm_bindings import create_pass_builder

from clp.numerics.cpu_level import get_cpu_target

_OPTIMIZATION_LEVEL = 3


@functools.cache
def _create_target_machine(optimization_level: int) -> llvm.TargetMachine:
    target = get_cpu_target()
    relocation_model = "static" if target.triple.startswith("x86") else "default"
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.name, target.features, optimization_level, relocation_model, jit=True
    )


class _Library(JITCodeLibrary):
    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            for argument in function.args:
                pointee = getattr(argument.type, "pointee", None)
                if isinstance(pointee, ir.LiteralStructType) and argument.name.startswith("arg."):
                    # This is a `Reference`. It is always valid, so LLVM may hoist its loads out of branches.
                    argument.attributes.dereferenceable = pointee.get_abi_size(self._codegen.target_data)
                    argument.attributes.align = 8
        super().add_ir_module(module)

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        """Remove the stack slots of numba's variables, which would be cloned into every caller."""
        module.data_layout = self._codegen._data_layout
        builder = create_pass_builder(_create_target_machine(_OPTIMIZATION_LEVEL))
        passes = llvm.create_new_function_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        for function in module.functions:
            if not function.is_declaration:
                passes.run(function, builder)

    def iterate_shared_libraries(self) -> Iterator[SharedLibrary]:
        """Yield each `SharedLibrary` that this library calls, callees first and perhaps repeatedly."""
        for library in dict.fromkeys(self._linking_libraries):
            if isinstance(library, _Library):
                yield from library.iterate_shared_libraries()
            if isinstance(library, SharedLibrary):
                yield library


class LinkOnlyLibrary(_Library):
    """Code that is optimized and assembled only as part of its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        module = self._get_module_for_linking()
        # numba still writes to each function's environment variable, so only those are assembled.
        variables = [str(variable) for variable in module.global_variables if "NumbaEnv" in variable.name]
        self._final_module = llvm.parse_assembly("\n".join(variables))
        super()._finalize_final_module()


class SharedLibrary(_Library):
    """Code that is optimized and assembled once, and that its callers reach by its symbol."""

    _optimization_level = _OPTIMIZATION_LEVEL

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        builder = create_pass_builder(_create_target_machine(_OPTIMIZATION_LEVEL), _OPTIMIZATION_LEVEL, True)
        builder.getModulePassManager().run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        machine_code = _create_target_machine(self._optimization_level).emit_object(self._final_module)
        self.enable_object_caching()
        self._set_compiled_object(machine_code)
        super()._finalize_final_module()
        self._compiled_object = machine_code  # loading it has cleared the attribute

    def _get_module_for_linking(self) -> llvm.ModuleRef:
        return llvm.parse_assembly("")

    def list_exported_symbols(self) -> list[str]:
        """Return the names of the functions and variables that other code can refer to."""
        values = (*self._final_module.functions, *self._final_module.global_variables)
        local_linkages = (llvm.Linkage.internal, llvm.Linkage.private)
        return [value.name for value in values if not value.is_declaration and value.linkage not in local_linkages]

    def serialize_using_object_code(self) -> tuple[str, str, tuple[bytes, bytes]]:
        """Return numba's format, with a symbol table in place of the bitcode, which nothing links again."""
        symbols = "\n".join(f'@"{name}" = global i8 0' for name in self.list_exported_symbols())
        return self.name, "object", (self._compiled_object, llvm.parse_assembly(symbols).as_bitcode())


class EntryLibrary(SharedLibrary):
    """The code that unpacks Python's arguments. It is long and runs once per call, so it is not optimized."""

    _optimization_level = 0

    def _optimize_final_module(self) -> None:
        """Remove the address of the body's dispatcher, which is unused but would prevent caching."""
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, create_pass_builder(_create_target_machine(0), 0))
