//! The Rust side: an exported function for each of the table's, and the constants.

use crate::table::{Context, Function, Table};

fn rust_type(c_type: &str, element: &str) -> String {
    if let Some(pointee) = c_type.strip_suffix(" *") {
        let (access, pointee) =
            pointee.strip_prefix("const ").map_or(("mut", pointee), |it| ("const", it));
        return format!("*{access} {}", rust_type(pointee, element).replace("()", "u8"));
    }
    let name = match c_type {
        "T" => element,
        "void" => "()",
        "char" => "c_char",
        "int" => "c_int",
        "long" => "c_long",
        "size_t" => "usize",
        "ptrdiff_t" => "isize",
        "uint64_t" => "u64",
        "shmem_ctx_t" => "ContextHandle",
        "shmem_team_t" => "TeamHandle",
        "shmem_team_config_t" => "TeamConfig",
        _ => panic!("no Rust type is known for {c_type}"),
    };
    name.into()
}

fn export(function: &Function) -> String {
    let (name, element) = (&function.head.name, function.element.map_or("", |it| it.rust));
    let parameters: String = function
        .all_parameters()
        .map(|it| format!("_{}: {}, ", it.name, rust_type(it.c_type, element)))
        .collect();
    let arguments: String =
        function.parameters.iter().map(|it| format!("_{}, ", it.name)).collect();
    let context = match function.context {
        Context::None => "",
        Context::Default => "ContextHandle::DEFAULT, ",
        Context::FirstArgument => "_ctx, ",
    };
    let body = match function.body {
        "nothing" => String::new(),
        body => format!(
            "\n// SAFETY: the caller keeps to the OpenSHMEM standard.\nunsafe {{ {body}({arguments}{context}Call(&{name:?})) }}"
        ),
    };
    let rest =
        format!("({parameters}) -> {} {{ {body} }}", rust_type(function.head.c_type, element));
    // The profiling name must not call the other, which a tool may have replaced.
    ["", "p"]
        .map(|p| format!("#[unsafe(no_mangle)] unsafe extern \"C\" fn {p}{name}{rest}\n"))
        .concat()
}

pub fn exports(table: &Table) -> String {
    table.functions.iter().filter(|function| !function.is_written_in_c()).map(export).collect()
}

pub fn constants(table: &Table) -> String {
    let lines = table.constants.iter().map(|constant| {
        let rust_type = match constant.c_type {
            "const char *" => "&str".into(),
            "shmem_ctx_t" | "shmem_team_t" => "usize".into(),
            c_type => format!("std::ffi::{}", rust_type(c_type, "")),
        };
        format!("pub(super) const {}: {rust_type} = {};\n", constant.name, constant.value)
    });
    lines.collect()
}
