//! Who am I and who are my peers: ferry's bootstrap back ends and address record.
