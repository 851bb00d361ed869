//! The documentation agrees with the code.

mod architecture;
mod manual;
