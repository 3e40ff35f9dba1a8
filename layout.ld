/* Linux maps code in blocks of 64 KiB. Kept apart, what few ticks run stays out of the others' memory. */
SECTIONS {
  .text.optional : {
    *(.text.*aws_sdk_ecs* .text.*aws_sdk_applicationautoscaling*)
    *(.text.*aws_sdk_ssm*)
    *(.text.*aws_sdk_sts*)
    *(.text.*redis* .text.*combine*)
    *(.text.*reqwest*)
    *(.text.*h2..* .text._ZN2h2*)
    *(.text.*describe_policies* .text.*scaling_policy* .text.*scaling_activities* .text.*terminate_instance*)
    *(.text.*addr2line* .text.*gimli* .text.*miniz_oxide* .text.*rustc_demangle* .text.*annotate_snippets*)
    *(.text.*core..fmt..Debug*)
  }
} INSERT AFTER .text;
