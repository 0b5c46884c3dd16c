// Compiles HLSL with FXC or DXC, with the flags that wgpu's Direct3D 12 backend gives them. It runs under Wine.
//
//   hlsl.exe fxc|dxc DLL release|debug [FILE ENTRY]...
//
// For each file it prints the compiler's errors, and then the line `@accepted SECONDS` or `@refused SECONDS`.

#define COBJMACROS
#include <d3dcompiler.h>
#include <stdbool.h>
#include <stdio.h>
#include <windows.h>

// MinGW has no dxcapi.h, so DXC's methods are called by their places in the COM tables.
#define METHOD(object, place, ...) ((HRESULT(*)(void *, __VA_ARGS__))(*(void ***)(object))[place])
enum { COMPILER_COMPILE = 3, RESULT_STATUS = 3, RESULT_ERRORS = 5 };
static const GUID DXC_CLASS = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const GUID DXC_COMPILER3 = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const GUID DXC_RESULT = {0x58346cda, 0xdde7, 0x4497, {0x94, 0x61, 0x6f, 0x87, 0xaf, 0x5e, 0x06, 0x59}};

// DXC's DxcBuffer.
typedef struct {
    char *text;
    size_t length;
    UINT encoding;
} Source;

static void require(bool holds, const char *action, const wchar_t *object) {
    if (!holds) {
        printf("cannot %s %ls (error %lu)\n", action, object, GetLastError());
        exit(2);
    }
}

static Source read_source(const wchar_t *path) {
    FILE *file = _wfopen(path, L"rb");
    require(file && fseek(file, 0, SEEK_END) == 0, "open", path);
    size_t length = ftell(file);
    Source source = {calloc(length + 1, 1), length, CP_UTF8};
    rewind(file);
    require(source.text && fread(source.text, 1, length, file) == length, "read", path);
    fclose(file);
    return source;
}

// Says whether there was anything to print.
static bool print_errors(ID3DBlob *errors) {
    const char *text = errors ? ID3D10Blob_GetBufferPointer(errors) : NULL;
    int length = text ? strnlen(text, ID3D10Blob_GetBufferSize(errors)) : 0;
    if (length > 0) printf("%.*s\n", length, text);
    return length > 0;
}

static bool fxc(HMODULE dll, Source source, const wchar_t *entry, bool is_debug) {
    pD3DCompile compile = (pD3DCompile)GetProcAddress(dll, "D3DCompile");
    require(compile, "find", L"D3DCompile");
    char name[1024];
    require(WideCharToMultiByte(CP_UTF8, 0, entry, -1, name, sizeof name, NULL, NULL), "convert", entry);
    UINT flags = D3DCOMPILE_ENABLE_STRICTNESS | (is_debug ? D3DCOMPILE_DEBUG | D3DCOMPILE_SKIP_OPTIMIZATION : 0);
    ID3DBlob *code = NULL, *errors = NULL;
    HRESULT status = compile(source.text, source.length, "hlsl", NULL, NULL, name, "cs_5_1", flags, 0, &code, &errors);
    if (FAILED(status) && !print_errors(errors)) printf("error %#lx\n", status);
    return SUCCEEDED(status);
}

static bool dxc(HMODULE dll, Source source, const wchar_t *entry, bool is_debug) {
    typedef HRESULT (*Create)(const GUID *, const GUID *, void **);
    static void *compiler;
    Create create = (Create)GetProcAddress(dll, "DxcCreateInstance");
    require(compiler || (create && SUCCEEDED(create(&DXC_CLASS, &DXC_COMPILER3, &compiler))), "create", L"DXC");

    const wchar_t *arguments[11] = {L"-E", entry, L"-T", L"cs_6_6", L"-HV", L"2018", L"-no-warnings", L"-Ges"};
    UINT count = 8;
    if (is_debug) {
        arguments[count++] = L"-Zi";
        arguments[count++] = L"-Od";
    }
    // wgpu adds this on a device with 16-bit types, which only a shader that has them needs.
    if (strstr(source.text, "half") || strstr(source.text, "16_t")) arguments[count++] = L"-enable-16bit-types";

    void *result = NULL;
    HRESULT status = METHOD(compiler, COMPILER_COMPILE, Source *, const wchar_t **, UINT, void *, const GUID *, void **)(
        compiler, &source, arguments, count, NULL, &DXC_RESULT, &result);
    require(SUCCEEDED(status), "run", L"DXC");
    ID3DBlob *errors = NULL;
    METHOD(result, RESULT_STATUS, HRESULT *)(result, &status);
    METHOD(result, RESULT_ERRORS, ID3DBlob **)(result, &errors);
    // wgpu takes any message as a refusal.
    return !print_errors(errors) && SUCCEEDED(status);
}

// Processor time, which other work on the machine does not stretch.
static double seconds(void) {
    ULONGLONG unused, kernel, user;
    GetProcessTimes(GetCurrentProcess(), (FILETIME *)&unused, (FILETIME *)&unused, (FILETIME *)&kernel, (FILETIME *)&user);
    return (kernel + user) / 1e7;
}

int wmain(int count, wchar_t **arguments) {
    require(count >= 4 && count % 2 == 0, "follow", L"the arguments");
    bool is_fxc = wcscmp(arguments[1], L"fxc") == 0, is_debug = wcscmp(arguments[3], L"debug") == 0;
    HMODULE dll = LoadLibraryW(arguments[2]);
    require(dll, "load", arguments[2]);
    for (int at = 4; at < count; at += 2) {
        Source source = read_source(arguments[at]);
        double start = seconds();
        bool is_accepted = (is_fxc ? fxc : dxc)(dll, source, arguments[at + 1], is_debug);
        printf("@%s %.2f\n", is_accepted ? "accepted" : "refused", seconds() - start);
        fflush(stdout);
        free(source.text);
    }
    return 0;
}
