//! Resizing and transposed convolution read the right elements.
