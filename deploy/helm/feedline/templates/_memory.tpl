{{- /* Gives the bytes of a size such as 6Gi or "4 GiB", or 0 if it has some other form. */}}
{{- define "feedline.bytes" -}}
{{- $text := kindIs "string" . | ternary (toString .) (toString (int64 .)) | lower | nospace }}
{{- $number := regexFind "^[0-9.]+" $text }}
{{- $unit := trimPrefix $number $text | trimSuffix "b" }}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 }}
{{- mulf (float64 $number) (get $units $unit | default 0) | int64 }}
{{- end }}

{{- /*
Gives the daemon's memory-limit, or nothing if `settings` has one or the container has no limit.
The daemon's own default suits a machine that it shares with trainers, but this container is its
alone. It fails if the settings would let the daemon outgrow the container and be killed.
*/}}
{{- define "feedline.memoryLimit" -}}
{{- $settings := .Values.settings | default dict }}
{{- $given := get $settings "memory-limit" | default (get $settings "memory_limit") }}
{{- $index := get $settings "index-limit" | default (get $settings "index_limit") | default 0 }}
{{- $container := dig "limits" "memory" 0 (.Values.resources | default dict) | include "feedline.bytes" | int64 }}
{{- if $container }}
  {{- $mebibyte := 1048576 }}
  {{- $left := sub $container (add (mul 64 $mebibyte) (include "feedline.bytes" $index)) }}
  {{- $most := div (mul $left 100) 115 }}
  {{- if or (lt $most (int64 $mebibyte)) (gt (include "feedline.bytes" ($given | default 0) | int64) $most) }}
    {{- fail (printf "resources.limits.memory must be at least 1.15 times memory-limit, plus 64 MiB and any index-limit; raise it, or keep memory-limit within %dMiB" (max 0 (div $most $mebibyte))) }}
  {{- end }}
  {{- if not $given }}{{ div (min $most (div (mul $container 2) 3)) $mebibyte }}MiB{{ end }}
{{- end }}
{{- end }}
