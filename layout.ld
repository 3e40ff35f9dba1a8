/* Linux maps code in blocks of 64 KiB. Kept apart, what only some configurations run stays out of the others' memory. */
SECTIONS {
  .text.optional : {
    *(.text.*aws_sdk_ecs* .text.*aws_sdk_applicationautoscaling*)
    *(.text.*aws_sdk_ssm*)
    *(.text.*aws_sdk_sts*)
    *(.text.*redis* .text.*combine*)
    *(.text.*reqwest*)
    *(.text.*h2..* .text._ZN2h2*)
    *(.text.*addr2line* .text.*gimli* .text.*annotate_snippets*)
  }
} INSERT AFTER .text;
