; The gate's part for x86-64. The words that it compares are those of runtime/cpu.h.

declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)

; eax, ebx, ecx and edx, or zeros unless the leaf %exists.
define internal { i32, i32, i32, i32 } @cpuid(i1 %exists, i32 %leaf, i32 %subleaf) alwaysinline {
  %answer = call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(
      i32 %leaf, i32 %subleaf)
  %words = select i1 %exists, { i32, i32, i32, i32 } %answer, { i32, i32, i32, i32 } zeroinitializer
  ret { i32, i32, i32, i32 } %words
}

define internal <5 x i32> @probe() alwaysinline {
  %leaf_0 = call { i32, i32, i32, i32 } @cpuid(i1 true, i32 0, i32 0)
  %leaves = extractvalue { i32, i32, i32, i32 } %leaf_0, 0
  %has_7 = icmp uge i32 %leaves, 7
  %leaf_1 = call { i32, i32, i32, i32 } @cpuid(i1 true, i32 1, i32 0)
  %leaf_7 = call { i32, i32, i32, i32 } @cpuid(i1 %has_7, i32 7, i32 0)
  %subleaves = extractvalue { i32, i32, i32, i32 } %leaf_7, 0
  %has_7_1 = icmp ne i32 %subleaves, 0
  %leaf_7_1 = call { i32, i32, i32, i32 } @cpuid(i1 %has_7_1, i32 7, i32 1)
  %ecx_1 = extractvalue { i32, i32, i32, i32 } %leaf_1, 2
  %ebx_7 = extractvalue { i32, i32, i32, i32 } %leaf_7, 1
  %ecx_7 = extractvalue { i32, i32, i32, i32 } %leaf_7, 2
  %eax_7_1 = extractvalue { i32, i32, i32, i32 } %leaf_7_1, 0
  %one = insertelement <5 x i32> zeroinitializer, i32 %ecx_1, i32 0
  %two = insertelement <5 x i32> %one, i32 %ebx_7, i32 1
  %three = insertelement <5 x i32> %two, i32 %ecx_7, i32 2
  %four = insertelement <5 x i32> %three, i32 %eax_7_1, i32 3
  %osxsave = and i32 %ecx_1, u0x8000000
  %has_xcr0 = icmp ne i32 %osxsave, 0
  br i1 %has_xcr0, label %ask_system, label %done
ask_system:
  %xcr0 = call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)
  %five = insertelement <5 x i32> %four, i32 %xcr0, i32 4
  ret <5 x i32> %five
done:
  ret <5 x i32> %four
}

; Rounds to nearest, keeps denormals and traps nothing. Returns the mode that was.
define internal i64 @reset_mode() alwaysinline {
  %place = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %place)
  %before = load i32, ptr %place
  call void @restore_mode(i64 u0x1f80)
  %mode = zext i32 %before to i64
  ret i64 %mode
}

define internal void @restore_mode(i64 %mode) alwaysinline {
  %place = alloca i32
  %word = trunc i64 %mode to i32
  store i32 %word, ptr %place
  call void @llvm.x86.sse.ldmxcsr(ptr %place)
  ret void
}
