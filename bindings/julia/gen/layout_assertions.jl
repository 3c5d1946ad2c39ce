# Prints a C file that compiles only if Julia and C agree on every struct and constant.

module Raw
include("../src/generated.jl")
end

assert_equal(c_expression, value) =
    println("_Static_assert($c_expression == $value, \"Julia has $value\");")

println("#include <kops/kops.h>")
for name in names(Raw; all=true)
    startswith(String(name), r"kops_|KOPS_|k?DL") || continue
    item = getglobal(Raw, name)
    if item isa Integer
        assert_equal(name, item)
    elseif item isa DataType && isconcretetype(item)
        assert_equal("sizeof($name)", sizeof(item))
        assert_equal("_Alignof($name)", Base.datatype_alignment(item))
        for (index, field) in enumerate(fieldnames(item))
            assert_equal("offsetof($name, $field)", fieldoffset(item, index))
            assert_equal("sizeof((($name*)0)->$field)", sizeof(fieldtype(item, index)))
        end
    end
end
