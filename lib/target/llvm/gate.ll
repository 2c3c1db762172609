; The functions that a model exports. They run on any processor of the architecture, and lead to the
; variant that suits this one. gate.c adds @variants, @weights_size and @weights_stamp, variants.ll adds
; @choose_variant, and the file for the architecture @reset_mode and @restore_mode.

; run, arena_size, and the bits that a processor needs for them
%variant = type { ptr, ptr, <5 x i32> }

; Null after a failure.
define internal ptr @open(ptr %context) alwaysinline {
  %variant = call ptr @choose_variant()
  %unsuited = icmp eq ptr %variant, null
  br i1 %unsuited, label %refuse, label %done
refuse:
  call i1 @prelude$lack(ptr %context, i32 ${CAIRN_UNSUPPORTED_CPU}, i32 -1, i64 0, i64 0)
  br label %done
done:
  ret ptr %variant
}

; A size of 0 stands for weights that are inside the code.
define internal i1 @check_weights(ptr %context) alwaysinline {
  %needed = load i64, ptr @weights_size
  %inside = icmp eq i64 %needed, 0
  br i1 %inside, label %done, label %measure
measure:
  %size_place = getelementptr %run_context, ptr %context, i32 0, i32 ${run_context.weights_size}
  %size = load i64, ptr %size_place, align 8
  %weights = call ptr @prelude$weights(ptr %context)
  %present = icmp ne ptr %weights, null
  %whole = icmp eq i64 %size, %needed
  %readable = and i1 %present, %whole
  br i1 %readable, label %compare, label %refuse
compare:
  %stamp_place = getelementptr i64, ptr %weights, i32 1
  %stamp = load i64, ptr %stamp_place, align 8
  %own = load i64, ptr @weights_stamp
  %same = icmp eq i64 %stamp, %own
  br i1 %same, label %done, label %refuse
refuse:
  %ok = call i1 @prelude$lack(ptr %context, i32 ${CAIRN_BAD_WEIGHTS},
      i32 -1, i64 %needed, i64 %size)
  ret i1 %ok
done:
  ret i1 true
}

define i32 @run(ptr %context, ptr %inputs, i32 %input_count, ptr %outputs, i32 %output_count) {
  %usable = call i1 @prelude$begin(ptr %context)
  br i1 %usable, label %choose, label %bad_context
choose:
  %variant = call ptr @open(ptr %context)
  %chosen = icmp ne ptr %variant, null
  br i1 %chosen, label %check, label %done
check:
  %ready = call i1 @check_weights(ptr %context)
  br i1 %ready, label %call, label %done
call:
  %function = load ptr, ptr %variant
  %mode = call i64 @reset_mode()
  call i32 %function(ptr %context, ptr %inputs, i32 %input_count, ptr %outputs, i32 %output_count)
  call void @restore_mode(i64 %mode)
  br label %done
done:
  %status = call i32 @prelude$status(ptr %context)
  ret i32 %status
bad_context:
  ret i32 ${CAIRN_BAD_CONTEXT}
}

define i32 @arena_size(ptr %context, ptr %inputs, i32 %input_count, ptr %bytes) {
  %usable = call i1 @prelude$begin(ptr %context)
  br i1 %usable, label %choose, label %bad_context
choose:
  %variant = call ptr @open(ptr %context)
  %chosen = icmp ne ptr %variant, null
  br i1 %chosen, label %call, label %done
call:
  %place = getelementptr %variant, ptr %variant, i32 0, i32 1
  %function = load ptr, ptr %place
  call i32 %function(ptr %context, ptr %inputs, i32 %input_count, ptr %bytes)
  br label %done
done:
  %status = call i32 @prelude$status(ptr %context)
  ret i32 %status
bad_context:
  ret i32 ${CAIRN_BAD_CONTEXT}
}
