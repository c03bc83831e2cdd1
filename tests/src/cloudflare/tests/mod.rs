//! The stand-in is as strict as the API that it stands for.
