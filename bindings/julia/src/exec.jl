const TUNE_POLICIES = (
    default=Raw.KOPS_TUNE_DEFAULT, cached=Raw.KOPS_TUNE_CACHED,
    on=Raw.KOPS_TUNE_ON, off=Raw.KOPS_TUNE_OFF,
)

const ORIGINS = Dict(
    Raw.KOPS_ORIGIN_DEFAULT => :default, Raw.KOPS_ORIGIN_CACHED => :cached,
    Raw.KOPS_ORIGIN_TUNED => :tuned, Raw.KOPS_ORIGIN_FORCED => :forced,
)

"""
What a call chose, and from what.

- `kernel`: the chosen candidate, as "kernel" or "kernel:config"; empty if there is nothing to do.
- `origin`: `:default`, `:cached`, `:tuned` or `:forced`; or `:unknown`, from a newer library.
- `workspace_size`: the bytes of scratch memory that the call needs.
- `candidates`: those that can run the call, best guess first.
- `declined`: the kernels that cannot, each with its reason.
"""
struct Report
    kernel::String
    origin::Symbol
    workspace_size::Int
    candidates::Vector{String}
    declined::Dict{String,String}
end

strings(list::Ptr{Ptr{Cchar}}, count) = String[unsafe_string(unsafe_load(list, i)) for i in 1:count]

function Report(raw::Raw.kops_report)
    kernels = strings(raw.declined, raw.declined_count)
    reasons = strings(raw.declined_reasons, raw.declined_count)
    return Report(
        unsafe_string(raw.kernel), get(ORIGINS, raw.origin, :unknown), raw.workspace_size,
        strings(raw.candidates, raw.candidate_count), Dict{String,String}(zip(kernels, reasons)),
    )
end

"""
    Exec(; options...)

How a call runs, as opposed to what it computes. Every operation takes one as `exec`.

- `stream`: the `cudaStream_t` on which a CUDA call enqueues its work, as a `Ptr`.
- `workspace`: a contiguous array on the call's device, as scratch memory. By default kops's own.
- `deterministic`: the same bits on every run.
- `check_indices`: check starts, lengths and pages on CUDA too, which synchronises.
- `dry_run`: validate and choose a kernel, but write no output. See [`explain`](@ref).
- `tune`: `:cached`, `:on` or `:off`. `:default` follows the variable `KOPS_TUNE`.
- `kernel`: run this candidate, or fail.
- `report`: a `Ref{Report}()`, which each successful call fills.
"""
@kwdef struct Exec
    stream::Ptr{Cvoid} = C_NULL
    workspace::Maybe{AbstractArray} = nothing
    deterministic::Bool = false
    check_indices::Bool = false
    dry_run::Bool = false
    tune::Symbol = :default
    kernel::Maybe{String} = nothing
    report::Maybe{Base.RefValue{Report}} = nothing
end

function flags(exec::Exec)
    return exec.deterministic * Raw.KOPS_DETERMINISTIC +
           exec.check_indices * Raw.KOPS_CHECK_INDICES +
           exec.dry_run * Raw.KOPS_DRY_RUN
end

"""
    explain(operation, arguments...; keywords...) -> Report

What `operation(arguments...; keywords...)` would run. Nothing runs, and no output is written.
"""
function explain(operation, arguments...; exec::Exec=Exec(), keywords...)
    report = @something exec.report Ref{Report}()
    kept = (name => getfield(exec, name) for name in fieldnames(Exec))
    operation(arguments...; keywords..., exec=Exec(; kept..., dry_run=true, report))
    return report[]
end
