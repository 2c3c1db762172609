; Chooses among a model's variants, where the file for the architecture has a @probe.

; The only memory that a model writes to outside a call's own: every thread stores the same value,
; and a probe is too slow for each call, as a virtual machine traps `cpuid`.
@chosen = internal global ptr null

; The first that this processor can run, or null. The list ends with one that has no functions.
define internal ptr @choose_variant() noinline {
  %known = load atomic ptr, ptr @chosen monotonic, align 8
  %is_known = icmp ne ptr %known, null
  br i1 %is_known, label %done, label %search
done:
  ret ptr %known
search:
  %words = call <5 x i32> @probe()
  br label %next
next:
  %variant = phi ptr [ @variants, %search ], [ %following, %next ]
  %following = getelementptr %variant, ptr %variant, i32 1
  %place = getelementptr %variant, ptr %variant, i32 0, i32 2
  %needs = load <5 x i32>, ptr %place
  %met = and <5 x i32> %needs, %words
  %each = icmp eq <5 x i32> %met, %needs
  %bits = bitcast <5 x i1> %each to i5
  %suits = icmp eq i5 %bits, -1
  br i1 %suits, label %found, label %next
found:
  %function = load ptr, ptr %variant
  %is_end = icmp eq ptr %function, null
  %answer = select i1 %is_end, ptr null, ptr %variant
  store atomic ptr %answer, ptr @chosen monotonic, align 8
  ret ptr %answer
}
