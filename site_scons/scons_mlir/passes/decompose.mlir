// Breaks compound ops into generic ones. Upstream has these only as transform ops.
!any = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%module: !any {transform.readonly}) {
    %softmaxes = transform.structured.match ops{["linalg.softmax"]} in %module : (!any) -> !any
    transform.structured.decompose_interface %softmaxes : (!any) -> !any

    %packs = transform.structured.match ops{["linalg.pack"]} in %module
        : (!any) -> !transform.op<"linalg.pack">
    transform.structured.lower_pack %packs : (!transform.op<"linalg.pack">)
        -> (!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">,
            !transform.op<"linalg.transpose">)
    %unpacks = transform.structured.match ops{["linalg.unpack"]} in %module
        : (!any) -> !transform.op<"linalg.unpack">
    transform.structured.lower_unpack %unpacks : (!transform.op<"linalg.unpack">)
        -> (!transform.op<"tensor.empty">, !transform.op<"linalg.transpose">,
            !transform.op<"tensor.collapse_shape">, !transform.op<"tensor.extract_slice">)

    %functions = transform.structured.match ops{["func.func"]} in %module : (!any) -> !any
    transform.apply_patterns to %functions {
      transform.apply_patterns.tensor.decompose_concat
      transform.apply_patterns.linalg.decompose_pad
    } : !any

    // A pad whose value depends on the position has become one of these.
    %generates = transform.structured.match ops{["tensor.generate"]} in %module : (!any) -> !any
    transform.structured.rewrite_in_destination_passing_style %generates : (!any) -> !any
    transform.yield
  }
}
