"""Query selection and the query loop (`clp ask`)."""
