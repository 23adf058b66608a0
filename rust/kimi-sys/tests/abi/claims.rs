//! States what rustc makes of a declaration as a condition that a C compiler can check.

use std::ffi::{c_char, c_void};

pub struct Claim {
    /// The item, or `struct.field`.
    pub name: String,
    /// A constant expression in C.
    pub condition: String,
}

impl Claim {
    pub fn new(name: &str, condition: String) -> Self {
        let name = name.to_owned();
        Self { name, condition }
    }

    /// That `c`, a type or an expression, has the type `rust`.
    pub fn has_type(name: &str, c: &str, rust: &str) -> Self {
        Self::new(name, format!("__builtin_types_compatible_p(__typeof__({c}), {rust})"))
    }
}

/// A type that C can spell.
pub trait CType {
    fn spelling() -> String;

    fn spell(&self) -> String {
        Self::spelling()
    }
}

pub fn field_type<S, F: CType>(_: fn(&S) -> &F) -> String {
    F::spelling()
}

macro_rules! spell {
    ($($rust:ty => $c:expr,)*) => {$(
        impl CType for $rust {
            fn spelling() -> String {
                $c.to_owned()
            }
        }
    )*};
}

spell! {
    () => "void", c_void => "void", c_char => "char", f32 => "float", f64 => "double",
    i32 => "int32_t", i64 => "int64_t", u32 => "uint32_t", u64 => "uint64_t",
}

impl<T: CType> CType for *const T {
    fn spelling() -> String {
        format!("{} const*", T::spelling())
    }
}

impl<T: CType> CType for *mut T {
    fn spelling() -> String {
        format!("{}*", T::spelling())
    }
}

macro_rules! spell_functions {
    ($(($($argument:ident),*))*) => {$(
        impl<R: CType, $($argument: CType),*> CType
            for Option<unsafe extern "C" fn($($argument),*) -> R>
        {
            fn spelling() -> String {
                let arguments: &[String] = &[$($argument::spelling()),*];
                let list = if arguments.is_empty() { "void" } else { &arguments.join(", ") };
                format!("__typeof__({} (*)({list}))", R::spelling())
            }
        }
    )*};
}

spell_functions! {
    () (A) (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) (A, B, C, D, E, F) (A, B, C, D, E, F, G)
}

macro_rules! handles {
    ($($name:ident,)*) => {
        spell! { $($name => stringify!($name),)* }

        pub fn handles() -> Vec<Claim> {
            let claim = |name| Claim::has_type(name, name, &format!("struct {name}"));
            vec![$(claim(stringify!($name)),)*]
        }
    };
}

macro_rules! aliases {
    ($($name:ident,)*) => {
        pub fn aliases() -> Vec<Claim> {
            vec![$(Claim::has_type(stringify!($name), stringify!($name), &$name::spelling()),)*]
        }
    };
}

macro_rules! constants {
    ($($name:ident,)*) => {
        pub fn constants() -> Vec<Claim> {
            vec![$(Claim::new(stringify!($name), format!("{} == {}", stringify!($name), $name)),)*]
        }
    };
}

macro_rules! structs {
    ($($name:ident { $($field:ident,)* })*) => {
        spell! { $($name => stringify!($name),)* }

        pub fn structs() -> Vec<Claim> {
            let mut claims = Vec::new();
            $(
                // This compiles only if no field is left out.
                let _ = |$name { $($field: _,)* }: $name| ();
                let name = stringify!($name);
                let (size, alignment) = (size_of::<$name>(), align_of::<$name>());
                claims.push(Claim::new(name, format!("sizeof({name}) == {size}")));
                claims.push(Claim::new(name, format!("_Alignof({name}) == {alignment}")));
                $(
                    let (field, offset) = (stringify!($field), offset_of!($name, $field));
                    let path = format!("{name}.{field}");
                    let placed = format!("offsetof({name}, {field}) == {offset}");
                    claims.push(Claim::new(&path, placed));
                    let rust = field_type(|value: &$name| &value.$field);
                    claims.push(Claim::has_type(&path, &format!("(({name}*)0)->{field}"), &rust));
                )*
            )*
            claims
        }
    };
}

macro_rules! functions {
    ($($name:ident($($argument:tt),*),)*) => {
        pub fn functions() -> Vec<Claim> {
            vec![$({
                // Taking the address also makes the linker find it in the library.
                let function: unsafe extern "C" fn($($argument),*) -> _ = $name;
                let function = std::hint::black_box(function);
                let name = stringify!($name);
                Claim::has_type(name, &format!("&{name}"), &Some(function).spell())
            },)*]
        }
    };
}
