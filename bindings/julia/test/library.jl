@testset "what is loaded" begin
    @test Kops.version() == pkgversion(Kops)
    @test isfile(Kops.library_path())
    info = Kops.describe_system()
    @test info.failures == 0
    @test startswith(info.json, "{") && occursin("matmul", repr("text/plain", info))
    @refuses Kops.LibraryError "has no kops_unheard_of" Kops.Raw.address(:kops_unheard_of)
end

@testset "finding the library" begin
    loaded = abspath(Kops.library_path())
    withenv("KOPS_LIBRARY" => joinpath(mktempdir(), "absent.so")) do
        @refuses Kops.LibraryError r"KOPS_LIBRARY.*absent\.so"s Kops.Raw.open_library()
    end

    # Under another name, which the system's loader cannot find.
    directory = mktempdir()
    package = "libdir=$directory\nName: kops\nDescription: kops\nVersion: 0\n"
    write(joinpath(directory, "kops.pc"), package)
    withenv("KOPS_LIBRARY" => nothing, "PKG_CONFIG_PATH" => directory) do
        @refuses Kops.LibraryError "set KOPS_LIBRARY to" Kops.Raw.open_library("librenamed.so")
        symlink(loaded, joinpath(directory, "librenamed.so"))
        has_pkg_config = Sys.which("pkg-config") !== nothing
        @test Kops.Raw.open_library("librenamed.so") == Kops.Raw.library() skip = !has_pkg_config
    end
end

@testset "the raw layer" begin
    @test Kops.Raw.kops_exec().struct_size == sizeof(Kops.Raw.kops_exec)
    @test Kops.Raw.kops_add(C_NULL, C_NULL, C_NULL, C_NULL) == Kops.Raw.KOPS_ERR_INVALID
    @test Base.ispublic(Kops.Raw, :kops_add) && !Base.ispublic(Kops.Raw, :address)
end

@testset "public names are documented" begin
    @test isempty(Docs.undocumented_names(Kops))
end
