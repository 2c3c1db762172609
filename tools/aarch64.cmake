# A toolchain file for AArch64 on an x86-64 Debian. CMAKE_FIND_ROOT_PATH names a folder in which
# the arm64 packages are unpacked. Headers and the linker are the system's, which serve both.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE NEVER)
set(CMAKE_DISABLE_FIND_PACKAGE_Python ON)

set(root ${CMAKE_FIND_ROOT_PATH})
set(CMAKE_EXE_LINKER_FLAGS_INIT
    -Wl,-rpath-link,${root}/lib/aarch64-linux-gnu:${root}/usr/lib/aarch64-linux-gnu)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu neoverse-n1 -L ${root})
