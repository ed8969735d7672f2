{# One sequence for each kernel. Where it fails, the kernel is restored and gets the plain one. #}
module @schedules attributes {transform.with_named_sequence} {
{% for name, schedule, otherwise in chosen %}
  transform.named_sequence @{{ name }}(%function: !transform.any_op {transform.consumed}) {
    transform.alternatives %function : !transform.any_op {
    ^bb0(%kernel: !transform.any_op):
      {{ schedule }}
      transform.yield
  {% if otherwise is not none %}
    }, {
    ^bb0(%kernel: !transform.any_op):
      {{ otherwise }}
      transform.annotate %kernel "{{ mark }}" : !transform.any_op
      transform.yield
  {% endif %}
    }
    transform.yield
  }
{% endfor %}
  transform.named_sequence @__transform_main(%module: !transform.any_op {transform.readonly}) {
{% for name, _, _ in chosen %}
    %{{ name }} = transform.structured.match ops{["func.func"]} attributes {sym_name = "{{ name }}"}
        in %module : (!transform.any_op) -> !transform.any_op
    transform.include @{{ name }} failures(propagate) (%{{ name }}) : (!transform.any_op) -> ()
{% endfor %}
    transform.yield
  }
}
