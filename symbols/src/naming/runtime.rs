//! Which code belongs to a system runtime, and so is not the user's to change.

/// File names up to the version. A final `*` matches any ending.
#[rustfmt::skip]
const LIBRARIES: &[&str] = &[
    "[vdso]", "linux-vdso", "ld", "ld-linux*", "ld-musl*",
    "libc", "libm", "libmvec", "libpthread", "librt", "libdl", "libutil", "libresolv", "libanl", "libnss_*",
    "libstdc++", "libc++", "libc++abi", "libgcc_s", "libunwind", "libatomic", "libstd-*",
    "libgfortran", "libquadmath", "libifcore*", "libimf", "libsvml", "libintlc", "libgomp", "libomp", "libiomp5",
    "libjemalloc", "libtcmalloc*", "libmimalloc*", "libtbbmalloc*", "libaio", "liburing*",
    "libwhyslow_pmpi",
];

/// Parts of the paths of sources that get compiled into the user's binary.
#[rustfmt::skip]
const SOURCES: &[&str] = &[
    "/include/c++/", "/libstdc++-v3/", "/libgcc/", "/libgfortran/", "/libgomp/", "/lib/gcc/", "/lib/clang/",
    "-linux-gnu/c++/", "-linux-gnu/bits/", "-linux-gnu/sys/", "/usr/include/bits/", "/usr/include/sys/",
    "/usr/include/stdlib.h", "/usr/include/string.h",
    "/usr/include/stdio.h", "/usr/include/ctype.h", "/usr/include/wchar.h", "/usr/include/pthread.h",
    "library/std/src/", "library/core/src/", "library/alloc/src/", "library/stdarch/", "/rust/deps/", "/hashbrown-",
    "/jemalloc/src/", "/jemalloc/include/", "jemalloc-sys-", "/libmimalloc-sys-",
    "/ompi/mpi/cxx/", "/mpicxx.h",
];

/// Decides where the source file is unknown.
const NAMESPACES: &[&str] = &["std", "core", "alloc", "hashbrown", "__gnu_cxx", "__cxxabiv1", "__gnu_internal"];

/// Functions that are a runtime's wherever they are linked.
#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    "_start", "_init", "_fini", "__libc_*", "__cxa_*", "__gxx_*", "_Unwind_*", "__dynamic_cast",
    "__rust_*", "__rdl_*", "__rustc::*", "operator new*", "operator delete*",
];

/// Allocators never call the user's code, so whatever runs below these is theirs.
#[rustfmt::skip]
const ALLOCATORS: &[&str] = &[
    "malloc", "calloc", "realloc", "free", "posix_memalign", "aligned_alloc",
    "je_*", "_rjem_*", "tcmalloc::*", "tc_malloc*", "tc_free*", "mi_malloc*", "mi_free*", "mi_heap_*", "_mi_*",
];

/// The public names of runtimes that may be linked statically.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "_gfortran", "GOMP_", "gomp_", "omp_get_", "omp_set_", "omp_unset_", "__kmp",
    "MPI_", "PMPI_", "MPIR_", "MPID", "ompi_", "opal_",
];

/// Parts of the names of what runtimes inline for operators, pointers and iterators. Nobody thinks of these as calls.
#[rustfmt::skip]
const PLUMBING: &[&str] = &[
    "core::cmp::", "core::ops::", "core::convert::", "core::iter::", "core::num::", "core::f32::", "core::f64::",
    "core::mem::", "core::intrinsics::", "core::option::", "core::result::", "core::cell::", "core::hint::black_box",
    "core::slice::iter::", "core::slice::index::", "core::ptr::read", "core::ptr::write", "core::ptr::const_ptr::",
    "core::ptr::mut_ptr::", "core::ptr::non_null::",
    "__normal_iterator", "std::move<", "std::forward<", "std::min<", "std::max<", "std::__invoke", "::operator()",
    "::operator*", "::operator->", "::operator++",
];
/// Indexing these is arithmetic, whereas indexing a map is a search.
const ARRAYS: &[&str] = &["std::vector<*", "std::array<*", "std::span<*"];

const RUST_PRIMITIVES: &[&str] = &[
    "bool", "char", "str", "f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32", "u64", "u128",
    "usize",
];

fn is_listed(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.strip_suffix('*').map_or(*pattern == name, |start| name.starts_with(start)))
}

pub(crate) fn is_runtime_library(file_name: &str) -> bool {
    is_library_among(LIBRARIES, file_name) || super::is_mpi_library(file_name)
}

pub(super) fn is_library_among(libraries: &[&str], file_name: &str) -> bool {
    // Only shared objects: the linker is a program called `ld`.
    let Some(stem) =
        file_name.split_once(".so").map(|(stem, _)| stem).or(file_name.starts_with('[').then_some(file_name))
    else {
        return false;
    };
    // Older glibc has `libc-2.31.so`, and Python wheels bring `libgomp-a34b3233.so`.
    let unversioned = stem.split(['-', '.']).next().unwrap_or(stem);
    let version = &stem[unversioned.len()..];
    let is_version = version.chars().all(|each| each.is_ascii_hexdigit() || "-.".contains(each));
    is_listed(libraries, stem) || (is_version && is_listed(libraries, unversioned))
}

pub(super) fn is_runtime_source(path: &str) -> bool {
    SOURCES.iter().any(|part| path.contains(part))
}

/// `source` is the file that defines it. That outranks its namespace: a specialisation of `std::hash` is the user's.
pub(super) fn is_runtime_function(name: &str, source: Option<&str>) -> bool {
    is_listed(FUNCTIONS, name)
        || (source.is_none() && is_allocator(name))
        || source.map_or_else(|| has_runtime_prefix(name) || is_in_runtime_namespace(name), is_runtime_source)
}

/// Whether an inlined runtime function is too slight to be any clue to a cost.
pub(super) fn is_plumbing(name: &str) -> bool {
    let primitive = name.strip_prefix('<').and_then(|name| name.split_once(">::")).map(|(self_type, _)| self_type);
    let is_arithmetic = primitive.is_some_and(|name| name != "str" && RUST_PRIMITIVES.contains(&name));
    let is_pointer = primitive.is_some_and(|name| name.starts_with('*'));
    let is_indexing = is_listed(ARRAYS, name) && name.ends_with("operator[]");
    // A type argument says nothing of the function that has it.
    let head = name.char_indices().skip(1).find(|&(_, each)| each == '<').map_or(name, |(at, _)| &name[..=at]);
    let is_named = |part: &&str| head.contains(part) || name.ends_with(part) || name.contains(&format!(" as {part}"));
    is_arithmetic || is_pointer || is_indexing || PLUMBING.iter().any(is_named)
}

pub(super) fn is_allocator(name: &str) -> bool {
    is_listed(ALLOCATORS, name)
}

pub(super) fn has_runtime_prefix(symbol: &str) -> bool {
    PREFIXES.iter().any(|prefix| symbol.starts_with(prefix))
}

/// Whether C reserves the name for its implementation, which says something only where that is linked in.
pub(super) fn is_reserved(symbol: &str) -> bool {
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R") || symbol.contains("_MOD_");
    symbol.starts_with('_') && !is_mangled && !symbol.starts_with("_GLOBAL_") && !symbol.starts_with("__static_init")
}

fn is_in_runtime_namespace(name: &str) -> bool {
    let Some(implementation) = name.strip_prefix('<') else {
        return name.split_once("::").is_some_and(|(namespace, _)| NAMESPACES.contains(&namespace));
    };
    // In Rust's `<Type as Trait>::method`, the user can have written it if either of the two is theirs.
    let (self_type, implemented) = split_implementation(implementation);
    let self_type = self_type.trim_start_matches(['&', '*']);
    let self_type = ["mut ", "const ", "dyn "].iter().fold(self_type, |rest, word| rest.trim_start_matches(word));
    let head = self_type.split(['<', '>']).next().unwrap_or_default();
    let is_builtin = head.starts_with(['[', '(']) || RUST_PRIMITIVES.contains(&head) || !head.contains("::");
    (is_builtin || is_in_runtime_namespace(head))
        && implemented.is_none_or(|name| !name.starts_with('<') && is_in_runtime_namespace(name))
}

/// Splits `Type as Trait>::method` at the outermost ` as `.
fn split_implementation(text: &str) -> (&str, Option<&str>) {
    let mut depth = 0_usize;
    for (at, each) in text.char_indices() {
        match each {
            '<' => depth += 1,
            '>' if text[..at].ends_with('-') => {}
            '>' if depth == 0 => return (&text[..at], None),
            '>' => depth -= 1,
            ' ' if depth == 0 && text[at..].starts_with(" as ") => return (&text[..at], Some(&text[at + 4..])),
            _ => {}
        }
    }
    (text, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_told_apart_by_their_whole_stem() {
        for name in
            ["libc.so.6", "libc-2.31.so", "ld-linux-x86-64.so.2", "libgomp-a34b3233.so.1", "[vdso]", "libmpi.so.40"]
        {
            assert!(is_runtime_library(name), "{name}");
        }
        for name in ["libcurl.so.4", "libz.so.1", "libmagic.so.1", "libc-client.so.2007", "ld", "ld.bfd", "mca_tool"] {
            assert!(!is_runtime_library(name), "{name}");
        }
    }

    #[test]
    fn an_implementation_is_the_users_if_the_type_or_the_trait_is() {
        for name in [
            "std::vector<app::Node>::push_back",
            "core::ptr::drop_in_place<app::Node>",
            "<alloc::vec::Vec<app::Node> as core::clone::Clone>::clone",
            "<&T as core::fmt::Debug>::fmt",
            "<std::fs::File>::sync_all",
            "<[app::Node]>::sort",
        ] {
            assert!(is_runtime_function(name, None), "{name}");
        }
        for name in [
            "stdio_pump",
            "app::main::{{closure}}",
            "<app::Node as core::cmp::Ord>::cmp",
            "<alloc::vec::Vec<u8> as app::Encode>::encode",
            "<app::Tree<std::string::String>>::insert",
            "<u32 as app::Encode>::encode",
        ] {
            assert!(!is_runtime_function(name, None), "{name}");
        }
    }

    #[test]
    fn operators_and_iterators_are_plumbing_and_searches_are_not() {
        for name in [
            "core::cmp::impls::<impl core::cmp::PartialEq for u64>::eq",
            "<alloc::vec::Vec<T> as core::ops::index::Index<I>>::index",
            "<u64>::wrapping_mul",
            "std::vector<int>::operator[]",
        ] {
            assert!(is_plumbing(name), "{name}");
        }
        for name in [
            "std::map<int, int>::operator[]",
            "std::find<__gnu_cxx::__normal_iterator<int*>, int>",
            "<[T]>::contains",
            "core::hint::spin_loop",
        ] {
            assert!(!is_plumbing(name), "{name}");
        }
    }

    #[test]
    fn the_defining_file_outranks_the_namespace() {
        assert!(!is_runtime_function("std::hash<Key>::operator()", Some("/src/key.h")));
        assert!(is_runtime_function("memcpy", Some("/usr/include/x86_64-linux-gnu/bits/string_fortified.h")));
        assert!(!is_runtime_function("Eigen::dot", Some("/usr/include/eigen3/Eigen/src/Core/Dot.h")));
    }
}
